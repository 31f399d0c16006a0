"""The planners, one algorithm to a file; `dispatch` picks among them."""
