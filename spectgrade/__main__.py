from spectgrade.cli.main import main

main()
