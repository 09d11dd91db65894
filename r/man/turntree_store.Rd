\name{turntree_store}
\alias{turntree_store}
\title{A Store for Chat History}
\description{
  Makes a store for \pkg{shinychat}'s history that is safe across tabs and workers. Pass it as
  \code{shinychat::history_options(store = turntree_store())}. It opens its file on first use, and
  stores with the same arguments share that.
}
\usage{
turntree_store(path = NULL, legacy_dir = NULL, key = NULL, timeout = 30)
}
\arguments{
  \item{path}{A file, or a PostgreSQL connection string. By default it is \file{history.turntree} in the
    directory where \pkg{shinychat} keeps its history, and the history already there is adopted.}
  \item{legacy_dir}{A directory written by \pkg{shinychat}'s file store. Its conversations appear in this
    store, and its files are never changed.}
  \item{key}{Encrypts a new store, and opens an encrypted one: 64 hex digits, or a raw vector of 32 bytes.}
  \item{timeout}{The longest that a call waits for another writer or for the database, in seconds.}
}
\value{
  An R6 object, which inherits from \code{shinychat::ConversationStore} if that is installed.
}
\section{Methods}{
  A \code{partition} is two strings, a chat id and a scope, or a list with \code{chat_id} and \code{scope}.
  \describe{
    \item{\code{$list(partition)}}{The conversations that \pkg{shinychat} for R can open, newest first by
      \code{updated_at}.}
    \item{\code{$get(partition, id)}}{The record of such a conversation, or \code{NULL}.}
    \item{\code{$put(partition, record)}}{Merges the record into the stored conversation.}
    \item{\code{$delete(partition, id)}}{Deletes a conversation, if there is one.}
    \item{\code{$turns(partition, id, at = NULL)}}{The turns that the model has at a node, by default the
      end of the displayed branch.}
    \item{\code{$transcript(partition, id)}}{The displayed messages.}
    \item{\code{$messages(partition = NULL, id = NULL)}}{A data frame with a row for each message, of one
      conversation, one partition or the whole store.}
    \item{\code{$apply_report(partition, id, report)}}{Applies a browser's transcript report, and gives the
      acknowledgement. Both are JSON text.}
    \item{\code{$restore(partition, id)}}{The JSON text from which a browser's reporter resumes.}
  }
}
\section{Errors}{
  Every error has the class \code{turntree_error}, and one that names its kind, such as
  \code{turntree_not_found_error}, \code{turntree_conflict_error}, \code{turntree_resync_error} or
  \code{turntree_storage_error}.
}
\examples{
store <- turntree_store(tempfile(fileext = ".turntree"))
ada <- c("chat", "ada@example.com")
store$apply_report(ada, "c_1", '{"id": "tab.1", "add": [{"role": "user", "segments": []}]}')
store$transcript(ada, "c_1")
}
