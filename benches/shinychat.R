# turntree beside the file store of shinychat for R, in milliseconds. It needs a shinychat that has history.
#
#   Rscript benches/shinychat.R [EXCHANGES...]
#
# A reply is what shinychat asks of a store after one: put, list and list. A restore is get and list, on a
# new store object. The stores take turns at going first, and each call follows a pause.

shinychat <- asNamespace("shinychat")
partition <- shinychat$conversation_partition("chat", "ada@example.com")

set.seed(1)
words <- unlist(strsplit(readLines(file.path(R.home("share"), "licenses", "GPL-3")), " +"))
prose <- function(count) paste(sample(words, count, replace = TRUE), collapse = " ")

# About 1 kB of text, as ellmer's turns and the browser's messages.
exchange <- function() {
  texts <- c(user = prose(15), assistant = prose(150))
  turns <- list(
    ellmer::UserTurn(list(ellmer::ContentText(texts[[1]]))),
    ellmer::AssistantTurn(list(ellmer::ContentText(texts[[2]])), tokens = c(20, 200, 0), duration = 1.5)
  )
  shown <- function(role) {
    list(role = role, segments = list(list(content = texts[[role]], content_type = "markdown")))
  }
  list(turns = lapply(turns, ellmer::contents_record), messages = lapply(names(texts), shown))
}

reply <- function(record) {
  new <- exchange()
  turns <- c(shinychat$record_path_turns(record), new$turns)
  record$response_count <- record$response_count + 1L
  shinychat$extend_record_linear(record, turns, new$messages, ui_offset = 0, tools = list())
}

# Built directly, because shinychat takes cubic time to get there one reply at a time.
conversation <- function(exchanges) {
  ids <- sprintf("n_%04d", seq_len(2 * exchanges))
  all <- replicate(exchanges, exchange(), simplify = FALSE)
  node <- function(at) {
    own <- all[[(at + 1) %/% 2]]
    side <- 2 - at %% 2
    child <- if (at < length(ids)) ids[[at + 1]]
    list(
      parent = if (at > 1) ids[[at - 1]], children = as.list(child), turns = own$turns[side],
      ui = own$messages[side], selected_child = child
    )
  }
  record <- shinychat$new_conversation_record("Tides", list(provider = "Echo", model = "echo"))
  record$nodes <- setNames(lapply(seq_along(ids), node), ids)
  record$current_leaf <- ids[[length(ids)]]
  record
}

# The median time of `work` on each store.
race <- function(stores, work, runs, before = function() NULL) {
  times <- vapply(seq_len(runs), FUN.VALUE = double(2), function(run) {
    before()
    order <- if (run %% 2 == 0) 1:2 else 2:1
    vapply(stores[order], FUN.VALUE = double(1), function(store) {
      Sys.sleep(0.05)
      start <- Sys.time()
      work(store)
      1000 * as.double(Sys.time() - start, units = "secs")
    })[order]
  })
  apply(times, 1, median)
}

show <- function(work, exchanges, times) {
  ratio <- times[2] / times[1]
  cat(sprintf("| %s at %d | %.1f | %.1f | %.1fx |\n", work, exchanges, times[1], times[2], ratio))
}

cat("| Work, by exchanges | turntree | File store | Ratio |\n")
lengths <- as.integer(commandArgs(trailingOnly = TRUE))
for (exchanges in if (length(lengths) > 0) lengths else c(10L, 100L, 1000L)) {
  places <- tempfile(c("turntree", "files"))
  makers <- list(
    function() turntree::turntree_store(places[1]),
    function() shinychat::FileConversationStore$new(places[2])
  )
  stores <- lapply(makers, function(make) make())
  record <- conversation(exchanges)
  for (store in stores) store$put(partition, record)

  save <- function(store) list(store$put(partition, record), store$list(partition), store$list(partition))
  show("Reply", exchanges, race(stores, save, runs = 8, before = function() record <<- reply(record)))
  restore <- function(store) list(store$get(partition, record$id), store$list(partition))
  show("Restore", exchanges, race(makers, function(make) restore(make()), runs = 4))
  stopifnot(identical(restore(stores[[1]])[[1]], restore(stores[[2]])[[1]]))
}
