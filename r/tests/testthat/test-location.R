test_that("the default file is where shinychat keeps its history", {
  skip_if_not_installed("shiny")
  withr::local_dir(withr::local_tempdir())
  withr::local_envvar(CONNECT_CONTENT_DATA_DIR = "")
  withr::defer(shiny::shinyOptions(server.bookmark.dir = NULL))
  expect_made_in <- function(directory) {
    turntree_store()$put(ada, new_record())
    expect_true(file.exists(file.path(directory, "history.turntree")))
  }
  shiny::shinyOptions(server.bookmark.dir = function(id) stop("read-only"))
  expect_warning(expect_made_in(".shinychat/conversations"), "read-only")
  shiny::shinyOptions(server.bookmark.dir = function(id) file.path("bookmarks", id))
  expect_made_in("bookmarks/shinychat-conversations")
  withr::local_envvar(CONNECT_CONTENT_DATA_DIR = "data")
  expect_made_in("data/shinychat-conversations")
})

test_that("a relative path is fixed when the store is made, and opened on first use", {
  directory <- withr::local_tempdir()
  store <- withr::with_dir(directory, turntree_store("chats.turntree"))
  expect_length(dir(directory), 0)
  store$put(ada, new_record())
  expect_true(file.exists(file.path(directory, "chats.turntree")))
})

test_that("another kind of file is refused, and left alone", {
  path <- withr::local_tempfile(lines = "tide tables")
  expect_error(turntree_store(path)$list(ada), "not a turntree store", class = "turntree_storage_error")
  expect_identical(readLines(path), "tide tables")
})

for (name in c("r-0.4.0.9000", "r-0.4.0.9000-rlang-1.2")) {
  test_that(paste("the history of", name, "is adopted, and its files are not changed"), {
    conversations <- local_history(name)
    files <- dir(".shinychat", recursive = TRUE, full.names = TRUE)
    before <- tools::md5sum(files)
    store <- turntree_store()
    expect_gt(length(conversations), 0)
    for (expected in conversations) {
      id <- expected$record$id
      partition <- expected[c("chat_id", "scope")]
      expect_true(id %in% ids(store, partition))
      record <- store$get(partition, id)
      expect_identical(lapply(record$nodes, `[[`, "ui"), lapply(expected$record$nodes, `[[`, "ui"))

      journal <- grep(file.path(id, "turns.jsonl"), files, value = TRUE)
      turns <- lapply(readLines(journal), function(line) {
        jsonlite::unserializeJSON(jsonlite::parse_json(line)$data)
      })
      expect_equal(unname(do.call(c, lapply(record$nodes, `[[`, "turns"))), turns, tolerance = 0)

      store$put(partition, ask(record, "more"))
      expect_length(store$get(partition, id)$nodes, length(record$nodes) + 2)
      store$delete(partition, id)
      expect_false(id %in% ids(store, partition))
    }
    expect_identical(tools::md5sum(files), before)
  })
}

test_that("Python's conversations are not offered to shinychat, and can still be read", {
  expected <- local_history("py-0.7.2")[[1]]
  partition <- expected[c("chat_id", "scope")]
  store <- turntree_store()
  store$put(partition, ask(new_record("from_r"), "a"))
  expect_identical(ids(store, partition), "from_r")
  expect_null(store$get(partition, expected$record$id))
  expect_identical(store$turns(partition, expected$record$id)[[1]], expected$record$nodes[[1]]$turns[[1]])
})

test_that("a key encrypts the store, and nothing else opens it", {
  path <- new_file()
  record <- ask(new_record(), "a")
  turntree_store(path, key = strrep("5e", 32))$put(ada, record)
  expect_identical(turntree_store(path, key = as.raw(rep(0x5e, 32)))$get(ada, "c_1"), record)
  for (key in list(NULL, strrep("00", 32), strrep("^", 32), "", NA)) {
    expect_error(turntree_store(path, key = key)$list(ada), class = "turntree_encryption_error")
  }
})
