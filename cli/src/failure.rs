//! Why a command failed, and how that is shown.

use std::{fmt, io};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use cosize_layout::LayoutError;
use cosize_layout::expr::ExprError;

pub enum Failure {
    /// An error at a place in this text.
    Expression(String, ExprError),
    Message(String),
    Io(io::Error),
}

impl Failure {
    /// The message, with the part of the expression that is at fault underlined.
    pub fn report(&self) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(self.to_string()));
        if let Self::Expression(text, error) = self
            && error.span.end > 0
        {
            group = group
                .element(Snippet::source(text).annotation(AnnotationKind::Primary.span(error.span.clone())));
        }
        Renderer::styled().render(&[group])
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Other errors quote their operands, but a stray comma can only be found by its place.
            Self::Expression(text, ExprError { error: error @ LayoutError::Syntax { .. }, span, .. }) => {
                write!(
                    f,
                    "{error} (column {})",
                    text[..span.start].chars().rev().take_while(|&c| c != '\n').count() + 1
                )
            }
            Self::Expression(_, error) => error.fmt(f),
            Self::Message(message) => f.write_str(message),
            Self::Io(error) => error.fmt(f),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<LayoutError> for Failure {
    fn from(error: LayoutError) -> Self {
        Self::Message(error.to_string())
    }
}
