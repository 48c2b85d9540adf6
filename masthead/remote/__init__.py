"""The implementation of `masthead.client`."""
