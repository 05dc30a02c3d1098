"""The study of Kurovski and Wilhelm, as a client of the grid."""
