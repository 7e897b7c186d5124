"""The built-in models, features and priors, reached through entry points like any other plugin."""
