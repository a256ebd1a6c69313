"""Files to cases, and cases made from cases."""
