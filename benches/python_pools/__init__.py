"""The program that measures one Python contender."""
