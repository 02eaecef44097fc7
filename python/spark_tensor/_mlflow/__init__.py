"""The MLflow flavour's files, signature and pyfunc. Importing these modules imports MLflow."""
