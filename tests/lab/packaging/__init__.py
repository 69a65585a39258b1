"""Turns the descriptions in ../data into signed deb and rpm repositories."""
