"""Views: blocks, and the rows of each that are kept. Deletes, filters, splits and sequences make them."""
