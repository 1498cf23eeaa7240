"""A generated study of clinics, for seeing the whole product work."""
