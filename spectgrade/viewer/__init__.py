"""`view`: reading, correcting and concluding in a browser, on a results folder's database."""
