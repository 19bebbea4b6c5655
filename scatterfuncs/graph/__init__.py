"""Loading, saving and editing graphs, and the marks that the package leaves in them."""
