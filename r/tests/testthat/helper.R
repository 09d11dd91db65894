ada <- list(chat_id = "chat", scope = "ada@example.com")

# Skips for want of something, unless skips are forbidden.
needed <- function(variable) {
  if (!nzchar(Sys.getenv(variable))) {
    stopifnot("TURNTREE_NO_SKIP is set" = Sys.getenv("TURNTREE_NO_SKIP") != "1")
    testthat::skip(paste(variable, "is not set"))
  }
  Sys.getenv(variable)
}

new_file <- function() tempfile(fileext = ".turntree")

new_database <- function() {
  server <- needed("TURNTREE_TEST_POSTGRES")
  schema <- basename(tempfile("r_"))
  stopifnot(system2("psql", shQuote(c(server, "-qXc", paste("CREATE SCHEMA", schema)))) == 0)
  paste0(server, "?options=-csearch_path%3D", schema)
}

backends <- list(file = new_file, PostgreSQL = new_database)

turn <- function(class, text, ...) {
  content <- list(version = 1, class = "ellmer::ContentText", props = list(text = text))
  list(version = 1, class = paste0("ellmer::", class), props = list(contents = list(content), ...))
}

shown <- function(role, text) {
  list(role = role, segments = list(list(content = text, content_type = "markdown")))
}

new_record <- function(id = "c_1", at = "2026-01-01T00:00:00Z") {
  list(
    schema_version = 1L, id = paste0(id), title = "Tides", title_source = NULL, response_count = 0L,
    created_at = at, updated_at = at, client_info = list(provider = "Echo", model = "echo"),
    current_leaf = NULL, nodes = list(), values = list(), bookmark_state_id = NULL
  )
}

add_node <- function(record, turn, message) {
  id <- sprintf("n_%04d", length(record$nodes) + 1)
  parent <- record$current_leaf
  record$nodes[[id]] <- list(
    parent = parent, children = list(), turns = list(turn), ui = list(message), selected_child = NULL
  )
  if (!is.null(parent)) {
    record$nodes[[parent]]$children <- c(record$nodes[[parent]]$children, id)
    record$nodes[[parent]]$selected_child <- id
  }
  record$current_leaf <- id
  record
}

# The record after one more exchange, as shinychat would extend it.
ask <- function(record, question, answer = paste("Re:", question), ...) {
  record <- add_node(record, turn("UserTurn", question), shown("user", question))
  record <- add_node(record, turn("AssistantTurn", answer, ...), shown("assistant", answer))
  record$response_count <- record$response_count + 1L
  touch(record)
}

touch <- function(record) {
  format <- "%Y-%m-%dT%H:%M:%SZ"
  record$updated_at <- format(as.POSIXct(record$updated_at, "UTC", format) + 60, format)
  record
}

said <- function(turns) vapply(turns, function(turn) turn$props$contents[[1]]$props$text, "")

# What the model would be given at the end of each branch.
branches <- function(store, id = "c_1") {
  nodes <- store$get(ada, id)$nodes
  leaves <- names(Filter(function(node) length(node$children) == 0, nodes))
  sort(unname(vapply(leaves, function(at) paste(said(store$turns(ada, id, at)), collapse = " "), "")))
}

ids <- function(store, partition = ada) vapply(store$list(partition), function(meta) meta$id, "")

# A record as the file store gives it back: turns go through jsonlite's typed encoding, and the rest
# through plain JSON.
as_in_files <- function(record) {
  plain <- function(value) jsonlite::parse_json(jsonlite::toJSON(value, auto_unbox = TRUE, null = "null"))
  typed <- function(turn) jsonlite::unserializeJSON(jsonlite::serializeJSON(turn))
  node <- function(node) {
    c(plain(node[c("parent", "children")]), list(turns = lapply(node$turns, typed)), plain(node[4:5]))
  }
  nodes <- lapply(record$nodes, node)
  record$nodes <- list()
  record <- plain(record)
  record$nodes <- nodes
  record
}

# Runs R code in a process of its own, and gives what it prints.
in_new_process <- function(code, libraries = .libPaths()) {
  script <- withr::local_tempfile(lines = deparse(code))
  withr::local_envvar(R_LIBS = paste(libraries, collapse = .Platform$path.sep), R_TESTS = "")
  system2(file.path(R.home("bin"), "Rscript"), shQuote(script), stdout = TRUE)
}

# Runs in an app's directory that has this history, and gives what it should hold.
local_history <- function(name, frame = parent.frame()) {
  source <- file.path(needed("TURNTREE_SHARED"), "corpus", name)
  withr::local_dir(withr::local_tempdir(.local_envir = frame), .local_envir = frame)
  withr::local_envvar(CONNECT_CONTENT_DATA_DIR = "", .local_envir = frame)
  dir.create(".shinychat")
  file.copy(file.path(source, "history"), ".shinychat", recursive = TRUE)
  file.rename(".shinychat/history", ".shinychat/conversations")
  jsonlite::read_json(file.path(source, "expected.json"))$conversations
}
