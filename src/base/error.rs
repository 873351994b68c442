//! The one way to fail: name the file, the cause and the remedy, in both languages.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Error;

use super::text::{Phrase, Text, text};

/// What stands between a cause and its remedy.
pub const HELP: Phrase = Phrase("\n  help: ", "\n  建议：");

/// An error about a file or folder. The process exits with status 1.
pub fn file_error(path: &Path, cause: impl Into<Text>, remedy: impl Into<Text>) -> Error {
    Error::new(FileError { path: path.to_owned(), cause: cause.into(), remedy: remedy.into() })
}

#[derive(Debug, thiserror::Error)]
#[error("{}", self.text().en)]
pub struct FileError {
    pub path: PathBuf,
    pub cause: Text,
    pub remedy: Text,
}

impl FileError {
    fn text(&self) -> Text {
        with_help(about(&self.path, &self.cause), self.remedy.clone())
    }
}

/// An error in the command line that the parser cannot see. The process exits with status 2.
pub fn usage_error(cause: impl Into<Text>, remedy: impl Into<Text>) -> Error {
    Error::new(Message { text: with_help(cause.into(), remedy.into()), is_usage: true })
}

/// Any other error. The process exits with status 1.
pub fn failure(text: Text) -> Error {
    Error::new(Message { text, is_usage: false })
}

pub fn is_usage_error(error: &Error) -> bool {
    error.downcast_ref::<Message>().is_some_and(|it| it.is_usage)
}

#[derive(Debug, thiserror::Error)]
#[error("{}", text.en)]
struct Message {
    text: Text,
    is_usage: bool,
}

/// Lets a value parser or an `io::Error` carry both languages.
impl From<Text> for Box<dyn std::error::Error + Send + Sync> {
    fn from(text: Text) -> Self {
        Box::new(Message { text, is_usage: false })
    }
}

pub fn about(path: &Path, message: &Text) -> Text {
    let path = path.display();
    text!("{path}: {message}", "{path}：{message}", message)
}

pub fn with_help(cause: Text, remedy: Text) -> Text {
    Text::new(cause.en + HELP.0 + &remedy.en, cause.zh + HELP.1 + &remedy.zh)
}

/// The cause and the remedy of a message in either language. The remedy may be empty.
pub fn split_help(message: &str) -> (&str, &str) {
    message.split_once(HELP.0).or_else(|| message.split_once(HELP.1)).unwrap_or((message, ""))
}

/// What an error says. The words of the system or of a library are the same in both languages.
pub fn describe(error: &Error) -> Text {
    own_words(error.as_ref()).unwrap_or_else(|| Text::verbatim(format!("{error:#}")))
}

pub fn describe_io(error: &io::Error) -> Text {
    own_words(error).unwrap_or_else(|| Text::verbatim(error.to_string()))
}

/// The same, with the remedy as a clause.
pub fn describe_in_line(error: &Error) -> Text {
    let Text { en, zh } = describe(error);
    Text::new(en.replace(HELP.0, "; "), zh.replace(HELP.1, "；"))
}

/// `None` if the error is not one of ours.
pub fn own_words(error: &(dyn std::error::Error + 'static)) -> Option<Text> {
    if let Some(wrapper) = error.downcast_ref::<io::Error>() {
        return own_words(wrapper.get_ref()?);
    }
    let message = error.downcast_ref::<Message>().map(|it| it.text.clone());
    message.or_else(|| error.downcast_ref().map(FileError::text))
}

/// A noncharacter, which no real text has.
const BETWEEN_LANGUAGES: char = '\u{fdd1}';

/// Both languages in one string, as serde and SQLite keep nothing else of an error.
pub fn pack(text: Text) -> String {
    format!("{}{BETWEEN_LANGUAGES}{}", text.en, text.zh)
}

/// A message of such a library, which may be its own or one from [`pack`].
pub fn unpack(message: &str) -> Text {
    let (en, zh) = message.split_once(BETWEEN_LANGUAGES).unwrap_or((message, message));
    Text::new(en, zh)
}
