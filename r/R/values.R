# Values are written exactly as shinychat's file store writes them, so each store reads the other's.

to_json <- function(value) {
  writing(jsonlite::toJSON(value, auto_unbox = TRUE, null = "null"))
}

write_turns <- function(turns) {
  writing(vapply(turns, jsonlite::serializeJSON, character(1)))
}

writing <- function(text) {
  tryCatch(enc2utf8(text), error = function(error) {
    reason <- paste("a value in the record has no JSON form:", conditionMessage(error))
    refuse(reason, "UnserializableError")
  })
}

# Reads a part of a turn. One that needs a package which is gone must not shut its conversation.
read_turn <- function(text) {
  tryCatch(jsonlite::unserializeJSON(text), error = function(error) {
    warning("A value in a turn is read as NULL: ", conditionMessage(error), call. = FALSE)
    NULL
  })
}

is_string <- function(value) {
  is.character(value) && length(value) == 1 && !is.na(value) && validUTF8(enc2utf8(value))
}

as_string <- function(value, name = "id", class = "InvalidRecordError") {
  if (!is_string(value)) {
    refuse(sprintf("`%s` must be one string of valid text", name), class)
  }
  enc2utf8(value)
}

# A partition's chat id and scope, from shinychat's list or from two strings.
as_names <- function(partition) {
  if (all(c("chat_id", "scope") %in% names(partition))) {
    partition <- partition[c("chat_id", "scope")]
  }
  if (length(partition) != 2 || !is_string(partition[[1]]) || !is_string(partition[[2]])) {
    refuse("`partition` must be two strings: a chat id and a scope")
  }
  enc2utf8(c(partition[[1]], partition[[2]]))
}

# The bytes of a key. Text must be hex digits, so that a passphrase of 32 letters is not taken for a key.
as_key <- function(key) {
  if (is_string(key) && nchar(key, "bytes") != 32) {
    key <- charToRaw(key)
  }
  if (!is.raw(key)) {
    refuse("`key` must be 64 hex digits or 32 raw bytes, never a passphrase", "EncryptionError")
  }
  key
}
