"""What a decoder layer is built from: projections, adapters, attention and fast weights, over packed rows."""
