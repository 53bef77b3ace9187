"""The web server: the dashboard, the gateway, and who may use them."""
