"""What an operator can do to a project. Every front end goes through here."""
