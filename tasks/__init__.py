"""The steps of a build, one file each. They declare; the library computes."""
