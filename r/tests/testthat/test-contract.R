# What shinychat expects of a store, and what turntree adds for several tabs and workers.

for (backend in names(backends)) {
  new_location <- backends[[backend]]

  test_that(paste("a record comes back, also in another process, on", backend), {
    location <- new_location()
    store <- turntree_store(location)
    record <- new_record()
    for (record in list(record, ask(record, "a"), ask(ask(record, "a"), "b"))) {
      expect_null(expect_invisible(store$put(ada, record)))
      expect_identical(store$get(ada, "c_1"), record)
    }
    read <- bquote(dput(turntree::turntree_store(.(location))$get(.(ada), "c_1")))
    expect_identical(eval(parse(text = in_new_process(read))), record)
  })

  test_that(paste("two tabs that each add an exchange make two branches, on", backend), {
    store <- turntree_store(new_location())
    left <- ask(new_record(), "a", "A")
    store$put(ada, left)
    right <- store$get(ada, "c_1")
    store$put(ada, left <- ask(left, "left", "L"))
    store$put(ada, right <- ask(right, "right", "R"))
    store$put(ada, ask(right, "again", "R2"))
    store$put(ada, ask(left, "more", "L2"))
    expect_identical(branches(store), c("a A left L more L2", "a A right R again R2"))
  })

  test_that(paste("workers lose none of each other's saves, on", backend), {
    store <- turntree_store(new_location())
    store$put(ada, ask(new_record(), "a", "A"))
    start <- store$get(ada, "c_1")
    work <- function(worker) {
      record <- start
      for (step in 1:5) store$put(ada, record <- ask(record, paste0(worker, step), "."))
      paste(c("a A", paste0(worker, 1:5, " .")), collapse = " ")
    }
    expected <- unlist(parallel::mclapply(c("x", "y"), work, mc.cores = 2))
    expect_identical(branches(store), expected)
  })
}

test_that("the list has the file store's fields, newest first by updated_at", {
  store <- turntree_store(new_file())
  expect_identical(store$list(ada), list())
  first <- ask(new_record("first", "2026-01-01T00:00:00Z"), "a")
  store$put(ada, first)
  store$put(ada, new_record("second", "2026-01-01T00:01:30Z"))
  expect_identical(ids(store), c("second", "first"))
  store$put(ada, first <- ask(first, "b"))
  expect_identical(ids(store), c("first", "second"))

  meta <- store$list(ada)[[1]]
  expect_named(meta, c("id", "title", "created_at", "updated_at", "size_bytes"))
  expect_identical(meta[1:4], first[names(meta)[1:4]])
  expect_type(meta$size_bytes, "double")
  expect_gt(meta$size_bytes, 0)
})

test_that("partitions are kept apart, and ids from the browser may be anything", {
  store <- turntree_store(new_file())
  store$put(c("a", "b\rc"), new_record())
  expect_length(store$list(c("a\rb", "c")), 0)
  expect_identical(ids(store, list(scope = "b\rc", chat_id = "a")), "c_1")
  for (id in list("missing", "../c_1", "", NULL, NA_character_, 1, list("c_1"))) {
    expect_null(store$get(c("a", "b\rc"), id))
    expect_null(store$delete(c("a", "b\rc"), id))
  }
  store$delete(c("a", "b\rc"), "c_1")
  expect_length(store$list(c("a", "b\rc")), 0)
})

test_that("every change to a saved record is saved", {
  store <- turntree_store(new_file())
  record <- ask(ask(new_record(), "a"), "b")
  store$put(ada, record)
  changes <- alist(
    record$nodes$n_0004$ui[[2]] <- shown("assistant", "appended"),
    record$nodes$n_0002$ui[[1]]$segments[[1]]$content <- "redacted",
    record$values <- list(port = "Dover"),
    record[c("title", "title_source")] <- list("Renamed", "user"),
    record$bookmark_state_id <- "b1",
    record$current_leaf <- "n_0002",
    record <- ask(record, "an edit of b")
  )
  for (change in changes) {
    eval(change)
    store$put(ada, record)
    expect_identical(store$get(ada, "c_1"), record)
  }
})

test_that("an idle tab undoes nothing, and does not bring a deleted conversation back", {
  store <- turntree_store(new_file())
  busy <- ask(new_record(), "a")
  store$put(ada, busy)
  idle <- store$get(ada, "c_1")
  busy$values <- list(port = "Dover")
  busy$nodes$n_0002$ui[[2]] <- shown("assistant", "appended")
  busy[c("title", "title_source")] <- list("Renamed", "user")
  store$put(ada, busy)

  # shinychat moves updated_at whenever a tab leaves a conversation.
  store$put(ada, idle <- touch(idle))
  kept <- c("title", "nodes", "values", "current_leaf")
  expect_identical(store$get(ada, "c_1")[kept], busy[kept])

  store$delete(ada, "c_1")
  store$put(ada, touch(touch(idle)))
  expect_null(store$get(ada, "c_1"))
  expect_length(store$list(ada), 0)
})

test_that("a tab's session keeps its copy apart from any number of others", {
  skip_if_not_installed("shiny")
  store <- turntree_store(new_file())
  store$put(ada, ask(new_record(), "a"))
  tab <- shiny::MockShinySession$new()
  idle <- shiny::withReactiveDomain(tab, store$get(ada, "c_1"))
  for (count in 1:40) {
    other <- store$get(ada, "c_1")
    other$values <- list(count = count)
    store$put(ada, other)
  }
  idle[c("title", "title_source")] <- list("Renamed", "user")
  shiny::withReactiveDomain(tab, store$put(ada, idle))
  expect_identical(store$get(ada, "c_1")[c("title", "values")], c(idle["title"], other["values"]))
})

test_that("the store inherits from shinychat's class", {
  source <- file.path(withr::local_tempdir(), "shinychat")
  library <- withr::local_tempdir()
  dir.create(file.path(source, "R"), recursive = TRUE)
  writeLines(c("Package: shinychat", "Version: 0.5.0"), file.path(source, "DESCRIPTION"))
  writeLines("export(ConversationStore)", file.path(source, "NAMESPACE"))
  writeLines(
    "ConversationStore <- R6::R6Class('ConversationStore', list(count = function(p) length(self$list(p))))",
    file.path(source, "R", "store.R")
  )
  printed <- in_new_process(libraries = c(library, .libPaths()), bquote({
    install.packages(.(source), .(library), repos = NULL, type = "source", quiet = TRUE)
    store <- turntree::turntree_store(.(new_file()))
    cat(inherits(store, "ConversationStore"), store$count(.(ada)))
  }))
  expect_identical(printed, "TRUE 0")
})
