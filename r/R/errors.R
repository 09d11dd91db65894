# Raises an error. `class` is Python's name for it: "NotFoundError" gives "turntree_not_found_error".
refuse <- function(message, class = "InvalidRecordError") {
  own <- tolower(gsub("([A-Z])", "_\\1", sub("^Turntree", "", class)))
  stop(errorCondition(message, class = unique(c(paste0("turntree", own), "turntree_error"))))
}

# The engine's answer, unless that is an error.
checked <- function(answer) {
  if (inherits(answer, "turntree_failure")) {
    # Lets R act on the interrupt that may have ended the call.
    Sys.sleep(0)
    refuse(answer$message, answer$class)
  }
  answer
}
