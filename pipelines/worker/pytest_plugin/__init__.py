"""The part of the worker that lives inside a pytest process. Nothing else imports pytest."""
