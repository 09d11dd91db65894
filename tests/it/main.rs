//! The engine and the command, as their users see them. One binary, so that it is linked once.

mod bad_input;
mod command;
mod command_safety;
mod commits;
mod corpus;
mod damage;
mod disk_faults;
mod encryption;
mod format;
mod formats;
mod history;
mod incremental;
mod lost_writes;
mod model;
#[cfg(target_os = "linux")]
mod mounts;
mod operator;
mod outliving_tabs;
mod power_loss;
mod processes;
mod properties;
mod reports;
mod returning_state;
mod saving;
mod search;
mod size;
mod stale_writers;
mod support;
mod upstream;
mod way_back;
