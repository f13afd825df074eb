"""Reading a user's table, from its file to its cells and numbers. Training and audits share this reader."""
