"""The two networks. Both take densities: 0 for air and 1 for water."""
