from spectgrade.cli.app import main

main()
