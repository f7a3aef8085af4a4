"""One module for each format, each giving rows that can be read a block at a time."""
