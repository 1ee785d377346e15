"""What earlier releases stored and measured. It is converted here, when it is opened."""
