"""The working-set loop that SMO, chunking, Osuna and the large active-set methods share."""
