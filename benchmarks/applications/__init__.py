"""The networks of real applications, as their users export them."""
