message_columns <- list(
  chat_id = character(), owner = character(), conversation = character(), title = character(),
  node = character(), parent = character(), depth = integer(), position = integer(), active = logical(),
  status = character(), role = character(), text = character(), tools = character(), time = character(),
  model = character(), tokens = integer()
)

read_messages <- function(engine, names, id) {
  found <- checked(.Call(C_messages, engine, message_columns, names, id))
  for (failure in found$failures) {
    warning(failure, call. = FALSE)
  }
  frame <- list2DF(found$columns)
  frame$time <- as.POSIXct(frame$time, tz = "UTC", format = "%Y-%m-%dT%H:%M:%OSZ")
  frame
}
