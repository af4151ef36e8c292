//! `multipart/form-data` bodies for the blocking client, encoded as in [`crate::multipart`].

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use http::HeaderMap;

use super::{Body, Response};
use crate::{Result, multipart};

/// Named parts, in order.
#[derive(Debug, Default)]
#[must_use]
pub struct Form(pub(super) multipart::Form);

impl Form {
    /// An empty form.
    pub fn new() -> Self {
        Self::default()
    }

    /// The text that separates the parts.
    pub fn boundary(&self) -> &str {
        self.0.boundary()
    }

    /// Adds a text field.
    pub fn text<T, U>(self, name: T, value: U) -> Self
    where
        T: Into<Cow<'static, str>>,
        U: Into<Cow<'static, str>>,
    {
        Self(self.0.text(name, value))
    }

    /// Adds a file, as [`Part::file`] does.
    pub fn file<T, U>(self, name: T, path: U) -> io::Result<Self>
    where
        T: Into<Cow<'static, str>>,
        U: AsRef<Path>,
    {
        Ok(self.part(name, Part::file(path)?))
    }

    /// Adds a part.
    pub fn part<T: Into<Cow<'static, str>>>(self, name: T, part: Part) -> Self {
        Self(self.0.part(name, part.0))
    }

    /// See [`multipart::Form::percent_encode_path_segment`].
    pub fn percent_encode_path_segment(self) -> Self {
        Self(self.0.percent_encode_path_segment())
    }

    /// See [`multipart::Form::percent_encode_attr_chars`].
    pub fn percent_encode_attr_chars(self) -> Self {
        Self(self.0.percent_encode_attr_chars())
    }

    /// See [`multipart::Form::percent_encode_noop`].
    pub fn percent_encode_noop(self) -> Self {
        Self(self.0.percent_encode_noop())
    }

    /// The encoded form.
    pub fn into_reader(self) -> impl Read {
        let body = crate::Body::from_chunks(self.0.into_stream());
        Response::from(http::Response::new(body))
    }
}

/// One field of a [`Form`].
#[derive(Debug)]
#[must_use]
pub struct Part(multipart::Part);

impl Part {
    /// A part that holds text.
    pub fn text<T: Into<Cow<'static, str>>>(value: T) -> Self {
        Self(multipart::Part::text(value))
    }

    /// A part that holds bytes.
    pub fn bytes<T: Into<Cow<'static, [u8]>>>(value: T) -> Self {
        Self(multipart::Part::bytes(value))
    }

    /// A part that holds all that `reader` gives. The form then has no `Content-Length`.
    pub fn reader<R: Read + Send + 'static>(reader: R) -> Self {
        Self(multipart::Part::stream(Body::new(reader).0))
    }

    /// A part that holds the first `length` bytes of `reader`.
    pub fn reader_with_length<R: Read + Send + 'static>(reader: R, length: u64) -> Self {
        Self(multipart::Part::stream(Body::sized(reader, length).0))
    }

    /// A part that holds a file, with its name and the media type that its extension suggests.
    pub fn file<T: AsRef<Path>>(path: T) -> io::Result<Self> {
        let content = Body::from(File::open(&path)?);
        Ok(Self(
            multipart::Part::stream(content.0).named_for(path.as_ref()),
        ))
    }

    /// Sets the media type, such as `text/csv`.
    pub fn mime_str(self, kind: &str) -> Result<Self> {
        self.0.mime_str(kind).map(Self)
    }

    /// Sets the file name.
    pub fn file_name<T: Into<Cow<'static, str>>>(self, name: T) -> Self {
        Self(self.0.file_name(name))
    }

    /// Sets further headers for this part.
    pub fn headers(self, headers: HeaderMap) -> Self {
        Self(self.0.headers(headers))
    }
}
