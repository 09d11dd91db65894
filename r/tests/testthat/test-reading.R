test_that("turns and transcript follow the active branch", {
  store <- turntree_store(new_file())
  record <- ask(ask(new_record(), "a", "A"), "b", "B")
  record$current_leaf <- "n_0002"
  store$put(ada, ask(record, "c", "C"))
  expect_identical(said(store$turns(ada, "c_1")), c("a", "A", "c", "C"))
  expect_identical(said(store$turns(ada, "c_1", at = "n_0004")), c("a", "A", "b", "B"))
  expect_identical(
    lapply(store$transcript(ada, "c_1"), `[`, c("role", "segments")),
    list(shown("user", "a"), shown("assistant", "A"), shown("user", "c"), shown("assistant", "C"))
  )
})

test_that("reports make the transcript, and a stale one asks for a resync", {
  store <- turntree_store(new_file())
  report <- function(...) {
    text <- jsonlite::toJSON(list(...), auto_unbox = TRUE)
    jsonlite::parse_json(store$apply_report(ada, "c_1", text))
  }
  messages <- list(shown("user", "Tide? 🌊"), shown("assistant", "High."))
  first <- report(id = "tab.1", add = messages[1])
  expect_identical(first$outcome, "created")
  second <- report(id = "tab.2", after = first$marks[[1]], add = messages[2])
  expect_identical(store$transcript(ada, "c_1"), messages)
  expect_identical(
    jsonlite::parse_json(store$restore(ada, "c_1")),
    list(messages = messages, marks = c(first$marks, second$marks))
  )
  expect_error(report(id = "tab.3", after = "9.1.AAAAAAAAAAA"), class = "turntree_resync_error")
  expect_error(store$apply_report(ada, "c_1", "{"), class = "turntree_invalid_report_error")
  # shinychat for R cannot open what reports have made, which is of schema 2.
  expect_length(store$list(ada), 0)
})

test_that("messages are a data frame whose columns keep their types", {
  store <- turntree_store(new_file())
  empty <- store$messages()
  expect_identical(dim(empty), c(0L, 16L))

  record <- ask(ask(new_record(), "NA", "crème"), "b", "B")
  record$current_leaf <- "n_0002"
  store$put(ada, ask(record, "c", "C"))
  store$apply_report(c("chat", "bo"), "c_2", jsonlite::toJSON(
    list(id = "tab.1", add = list(shown("user", "Tide?"))),
    auto_unbox = TRUE
  ))

  frame <- store$messages(ada)
  expect_identical(lapply(frame, class), lapply(empty, class))
  expect_true(identical(frame$text[frame$active], c("NA", "crème", "c", "C")))
  expect_identical(frame$text[!frame$active], c("b", "B"))
  expect_identical(frame$model[frame$active], c(NA, "echo", NA, "echo"))
  expect_identical(nrow(store$messages()), 7L)
  expect_lt(abs(as.double(Sys.time() - store$messages(id = "c_2")$time, units = "hours")), 1)
  expect_error(store$messages(ada, "c_2"), class = "turntree_not_found_error")
})
