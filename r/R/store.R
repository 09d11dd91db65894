turntree_store <- function(path = NULL, legacy_dir = NULL, key = NULL, timeout = 30) {
  store_class$new(path, legacy_dir, key, timeout)
}

# R6 asks for this when a store is made. Without a shinychat that has history, the store has no parent.
conversation_store <- function() {
  if (requireNamespace("shinychat", quietly = TRUE)) {
    get0("ConversationStore", asNamespace("shinychat"), inherits = FALSE)
  }
}

store_class <- R6::R6Class(
  "TurntreeStore",
  inherit = conversation_store(),
  cloneable = FALSE,
  public = list(
    initialize = function(path, legacy_dir, key, timeout) {
      path <- if (!is.null(path)) path.expand(as_string(path, "path"))
      legacy_dir <- if (!is.null(legacy_dir)) path.expand(as_string(legacy_dir, "legacy_dir"))
      key <- if (!is.null(key)) as_key(key)
      if (!is.numeric(timeout) || !isTRUE(timeout >= 0)) {
        refuse("`timeout` must be a number of seconds")
      }
      directory <- getwd()
      private$open <- function() {
        checked(.Call(C_open, directory, bookmark_dir, as.double(timeout), path, legacy_dir, key))
      }
    },
    list = function(partition) {
      checked(.Call(C_list, private$engine(), as_names(partition)))
    },
    get = function(partition, id) {
      if (is_string(id)) {
        names <- as_names(partition)
        checked(.Call(C_get, private$engine(), names, enc2utf8(id), private$copies(), read_turn))
      }
    },
    put = function(partition, record) {
      if (!is.list(record)) {
        refuse("`record` must be a list")
      }
      names <- as_names(partition)
      header <- to_json(record[names(record) != "nodes"])
      encoders <- base::list(turns = write_turns, json = to_json)
      checked(.Call(C_put, private$engine(), names, record, header, private$copies(), encoders))
      invisible(NULL)
    },
    delete = function(partition, id) {
      if (is_string(id)) {
        checked(.Call(C_delete, private$engine(), as_names(partition), enc2utf8(id)))
      }
      invisible(NULL)
    },
    turns = function(partition, id, at = NULL) {
      at <- if (!is.null(at)) as_string(at, "at")
      checked(.Call(C_turns, private$engine(), as_names(partition), as_string(id), read_turn, at))
    },
    transcript = function(partition, id) {
      checked(.Call(C_transcript, private$engine(), as_names(partition), as_string(id)))
    },
    messages = function(partition = NULL, id = NULL) {
      names <- if (!is.null(partition)) as_names(partition)
      read_messages(private$engine(), names, if (!is.null(id)) as_string(id))
    },
    apply_report = function(partition, id, report) {
      report <- as_string(report, "report", "InvalidReportError")
      checked(.Call(C_apply_report, private$engine(), as_names(partition), as_string(id), report))
    },
    restore = function(partition, id) {
      checked(.Call(C_restore, private$engine(), as_names(partition), as_string(id)))
    }
  ),
  private = list(
    open = NULL,
    opened = NULL,
    .turntree_copies = NULL,

    # The store is opened on first use, when the host of a Shiny app has set its options.
    engine = function() {
      if (is.null(private$opened)) {
        private$opened <- private$open()
      }
      private$opened
    },

    # What is known of the records that a tab has read or saved lasts as long as its session.
    copies = function() {
      session <- if (isNamespaceLoaded("shiny")) shiny::getDefaultReactiveDomain()
      holder <- if (is.environment(session$userData)) session$userData else private
      if (is.null(holder$.turntree_copies)) {
        holder$.turntree_copies <- .Call(C_new_copies)
      }
      holder$.turntree_copies
    }
  )
)

# The directory that a host such as Posit Connect keeps for a bookmark, or NULL.
bookmark_dir <- function(id) {
  ask <- if (isNamespaceLoaded("shiny")) shiny::getShinyOption("server.bookmark.dir")
  if (is.function(ask)) {
    tryCatch(ask(id), error = function(error) {
      warning(
        "The host's bookmark directory is unusable (", conditionMessage(error), "), so history is ",
        "kept in the app's directory, which a redeployment may replace",
        call. = FALSE
      )
      NULL
    })
  }
}
