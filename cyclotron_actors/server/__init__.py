"""The GraphQL API and the web workspace."""
