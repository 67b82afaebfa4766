defaults:
  object: edge
