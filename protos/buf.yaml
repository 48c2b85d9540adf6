version: v2
lint:
  use: [STANDARD, COMMENTS]
breaking:
  use: [FILE]
  # Internal messages may be renamed. A test holds their field numbers and types.
  ignore: [masthead/v1/checkpoint.proto, masthead/v1/state.proto]
