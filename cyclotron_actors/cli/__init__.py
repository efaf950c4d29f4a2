"""The cyclotron command."""
