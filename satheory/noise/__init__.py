"""The data that drive a recursion: finite chains and Gaussian noise."""
