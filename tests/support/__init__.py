"""What the black-box tests share: servers that count writes, a driver for the binary, and real applications."""
