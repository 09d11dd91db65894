values <- list(
  empty = list(list(), setNames(list(), character()), character(), double(), integer(), logical(), NULL),
  text = c("crème 潮 🌊", "a \"b\" \\ \n\t\u2028", "", NA, iconv("é", "UTF-8", "latin1")),
  numbers = list(1, 1L, -2.5, pi, 1e300, 1e-20, 2^31, -2^31, c(NA, 1), NA_real_, c(NaN, Inf), c(1L, NA)),
  flags = list(TRUE, c(FALSE, NA)),
  named = list(c(a = 1, b = 2), list(a = 1, 2), list(type = "NULL")),
  classed = list(structure(0.25, class = "ellmer_dollars"), structure(list(), class = "htmlwidget")),
  tables = list(factor(c("a", "b")), matrix(1:4, 2), data.frame(x = 1:2), as.Date("2026-01-02"), as.raw(1:3))
)

test_that("values come back as from the file store", {
  store <- turntree_store(new_file())
  for (kind in names(values)) {
    record <- ask(new_record(kind), "a", extra = values[[kind]])
    # Only turns can hold a value of any class.
    if (kind != "classed") {
      record$nodes$n_0002$ui[[1]]$extra <- values[[kind]]
      record$values <- values[kind]
    }
    store$put(ada, record)
    expect_identical(store$get(ada, kind), as_in_files(record))
  }
})

test_that("values survive a collection of garbage at any point", {
  store <- turntree_store(new_file())
  record <- ask(new_record(), "a", extra = values[c("empty", "named", "classed")])
  store$put(ada, record)
  gctorture(TRUE)
  found <- store$get(ada, "c_1")
  gctorture(FALSE)
  expect_identical(found, as_in_files(record))
})

test_that("code in a turn comes back, is not run, and does not make its node a new one", {
  store <- turntree_store(new_file())
  code <- list(quote(stop("run")), function(x = 1) x, new.env(), y ~ x)
  store$put(ada, ask(new_record(), "a", "A", extra = code))
  record <- store$get(ada, "c_1")
  expect_identical(record$nodes$n_0002$turns[[1]]$props$extra[[1]], quote(stop("run")))
  store$put(ada, ask(record, "b", "B"))
  expect_identical(branches(store), "a A b B")
})

test_that("the text NA stays text", {
  store <- turntree_store(new_file())
  store$put(ada, ask(new_record(), "NA", "Inf"))
  expect_true(identical(said(store$turns(ada, "c_1")), c("NA", "Inf")))
})

test_that("a value that cannot be read again is NULL with a warning, and stays stored", {
  store <- turntree_store(new_file())
  methods::setClass("Gone", methods::representation(x = "numeric"), where = globalenv())
  store$put(ada, ask(new_record(), "a", "A", extra = methods::new("Gone", x = 1)))
  methods::removeClass("Gone", where = globalenv())
  expect_warning(record <- store$get(ada, "c_1"), "read as NULL")
  store$put(ada, ask(record, "b", "B"))

  methods::setClass("Gone", methods::representation(x = "numeric"), where = globalenv())
  expect_identical(store$turns(ada, "c_1")[[2]]$props$extra@x, 1)
  expect_identical(branches(store), "a A b B")
})

test_that("a bad record is refused with a class and a cause, and the corrected one is saved", {
  store <- turntree_store(new_file())
  good <- ask(new_record(), "a")
  refused <- function(change, pattern, class = "turntree_invalid_record_error") {
    record <- good
    eval(substitute(change))
    error <- expect_error(store$put(ada, record), pattern, class = class)
    expect_s3_class(error, "turntree_error")
  }
  refused(record <- "a", "must be a list")
  refused(record$title <- NULL, "title")
  refused(record$current_leaf <- "gone", "gone")
  refused(record$nodes <- unname(record$nodes), "names")
  refused(record$nodes$n_0002 <- "a", "n_0002")
  refused(record$nodes$n_0002$parent <- 1, "n_0002.*parent")
  refused(record$nodes$n_0002$turns <- quote(stop("run")), "n_0002.*turns")
  refused(record$nodes$n_0002$ui[[1]]$extra <- new.env(), "no JSON form", "turntree_unserializable_error")
  refused(record$schema_version <- 3L, "schema_version 3", "turntree_schema_error")
  expect_length(store$list(ada), 0)
  store$put(ada, good)
  expect_identical(store$get(ada, "c_1"), good)
})

test_that("bad arguments are refused", {
  store <- turntree_store(new_file())
  invalid <- "\xff"
  Encoding(invalid) <- "UTF-8"
  for (partition in list("chat", c("chat", NA), list("chat", 1), c("chat", invalid), NULL)) {
    expect_error(store$list(partition), "two strings", class = "turntree_invalid_record_error")
  }
  expect_error(store$turns(ada, "missing"), "missing", class = "turntree_not_found_error")
  expect_error(turntree_store(1), "`path`")
  expect_error(turntree_store(timeout = -1), "`timeout`")
})
