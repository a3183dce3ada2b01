//! How the keys and values of a parsed message are stored.
//!
//! A client can write a value in two bytes, as in `[0,0,0]`. A token takes twelve, so the tokens of
//! a message take at most six times its size.

/// What a token stands for.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Also used in place of a value that has a flaw.
    Null,
    Bool(bool),
    /// Any whole number that fits, `3.0` and `1e3` included.
    Unsigned(u64),
    Negative(i64),
    /// Infinite if the number is too large.
    Float(f64),
    /// A string without escapes, by its place in the text.
    Plain(Span),
    /// A string with escapes, by its place in [`Tokens::unescaped`].
    Escaped(Span),
    Array(Contents),
    Object(Contents),
}

#[derive(Clone, Copy)]
pub(super) struct Contents {
    /// The number of items or members.
    pub(super) len: u32,
    /// The number of tokens, the container's own included.
    pub(super) size: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: u32,
    pub(super) end: u32,
}

impl Span {
    /// The offsets fit, since the parser refuses longer texts.
    #[inline(always)]
    pub(super) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// The same text with a quote on each side.
    #[inline(always)]
    pub(super) fn quoted(self) -> Self {
        Self { start: self.start - 1, end: self.end + 1 }
    }

    #[inline(always)]
    pub(super) fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy)]
pub(super) struct Token {
    /// Where the value is written, with its quotes or brackets.
    pub(super) span: Span,
    /// A tag in the low four bits, and a payload in the rest.
    packed: u32,
}

const TAG_BITS: u32 = 4;
const PAYLOADS: u64 = 1 << (32 - TAG_BITS);

/// The payload of a small container has its length in this many low bits, and then its size.
const LEN_BITS: u32 = 8;

// The payload of a `WIDE_` tag is an index into `Tokens::wide`. The order of the tags matters.
const NULL: u32 = 0;
const BOOL: u32 = 1;
const UNSIGNED: u32 = 2;
const NEGATIVE: u32 = 3;
const WIDE_UNSIGNED: u32 = 4;
const WIDE_NEGATIVE: u32 = 5;
const WIDE_FLOAT: u32 = 6;
const PLAIN: u32 = 7;
const WIDE_ESCAPED: u32 = 8;
const ARRAY: u32 = 12;
const OBJECT: u32 = 13;
const WIDE_ARRAY: u32 = 14;
const WIDE_OBJECT: u32 = 15;

impl Token {
    #[inline(always)]
    fn tag(self) -> u32 {
        self.packed & ((1 << TAG_BITS) - 1)
    }

    #[inline(always)]
    fn payload(self) -> u32 {
        self.packed >> TAG_BITS
    }

    #[inline(always)]
    pub(super) fn is_null(self) -> bool {
        self.tag() == NULL
    }

    #[inline(always)]
    pub(super) fn is_bool(self) -> bool {
        self.tag() == BOOL
    }

    #[inline(always)]
    pub(super) fn is_number(self) -> bool {
        matches!(self.tag(), UNSIGNED..=WIDE_FLOAT)
    }

    #[inline(always)]
    pub(super) fn is_array(self) -> bool {
        matches!(self.tag(), ARRAY | WIDE_ARRAY)
    }

    #[inline(always)]
    pub(super) fn is_object(self) -> bool {
        matches!(self.tag(), OBJECT | WIDE_OBJECT)
    }

    /// The text between the quotes of a string.
    #[inline(always)]
    fn inside(self) -> Span {
        Span { start: self.span.start + 1, end: self.span.end - 1 }
    }
}

pub(super) struct Tokens {
    /// Keys and values in order of appearance. A container is followed by its contents.
    pub(super) list: Vec<Token>,
    /// The payloads that do not fit in a token.
    wide: Vec<u64>,
    /// The decoded form of every string that was written with escapes.
    pub(super) unescaped: String,
    text_len: usize,
}

impl Tokens {
    #[inline]
    pub(super) fn for_text(text_len: usize) -> Self {
        let list = Vec::with_capacity((text_len / 4 + 2).min(40));
        Self { list, wide: Vec::new(), unescaped: String::new(), text_len }
    }

    /// For a [`Kind::Plain`], `span` must be the string's own with a quote on each side.
    #[inline(always)]
    pub(super) fn push(&mut self, kind: Kind, span: Span) {
        let token = self.pack(kind, span);
        push(&mut self.list, token, span, self.text_len);
    }

    /// Adds a string without escapes. `span` includes its quotes.
    #[inline(always)]
    pub(super) fn push_plain(&mut self, span: Span) {
        push(&mut self.list, Token { span, packed: PLAIN }, span, self.text_len);
    }

    #[inline(always)]
    pub(super) fn replace(&mut self, index: usize, kind: Kind, span: Span) {
        self.list[index] = self.pack(kind, span);
    }

    #[inline(always)]
    fn pack(&mut self, kind: Kind, span: Span) -> Token {
        let mut wide = |tag, payload| {
            push(&mut self.wide, payload, span, self.text_len);
            (tag, self.wide.len() as u32 - 1)
        };
        let mut container = |small, large, Contents { len, size }| {
            if len < 1 << LEN_BITS && u64::from(size) < PAYLOADS >> LEN_BITS {
                (small, size << LEN_BITS | len)
            } else {
                wide(large, join(size, len))
            }
        };
        let (tag, payload) = match kind {
            Kind::Null => (NULL, 0),
            Kind::Bool(value) => (BOOL, value.into()),
            Kind::Plain(_) => (PLAIN, 0),
            Kind::Array(contents) => container(ARRAY, WIDE_ARRAY, contents),
            Kind::Object(contents) => container(OBJECT, WIDE_OBJECT, contents),
            Kind::Unsigned(number) if number < PAYLOADS => (UNSIGNED, number as u32),
            Kind::Unsigned(number) => wide(WIDE_UNSIGNED, number),
            Kind::Negative(number) if number > -(PAYLOADS as i64) => (NEGATIVE, -number as u32),
            Kind::Negative(number) => wide(WIDE_NEGATIVE, number as u64),
            Kind::Float(number) => wide(WIDE_FLOAT, number.to_bits()),
            Kind::Escaped(place) => wide(WIDE_ESCAPED, join(place.start, place.end)),
        };
        Token { span, packed: payload << TAG_BITS | tag }
    }

    /// Gives back the room that was reserved in vain. Returns false if there are more wide payloads
    /// than a token can point to, which takes a text of more than 1 GiB.
    #[inline]
    pub(super) fn finish(&mut self) -> bool {
        if self.list.capacity() > 2 * self.list.len() + FEW {
            self.list.shrink_to_fit();
            self.wide.shrink_to_fit();
        }
        if self.unescaped.capacity() > 2 * self.unescaped.len() + FEW {
            self.unescaped.shrink_to_fit();
        }
        self.wide.len() as u64 <= PAYLOADS
    }

    pub(super) fn bytes_held(&self) -> usize {
        self.list.capacity() * size_of::<Token>()
            + self.wide.capacity() * size_of::<u64>()
            + self.unescaped.capacity()
    }

    #[inline(always)]
    pub(super) fn kind(&self, token: Token) -> Kind {
        match token.tag() {
            BOOL => Kind::Bool(token.payload() != 0),
            UNSIGNED => Kind::Unsigned(token.payload().into()),
            NEGATIVE => Kind::Negative(-i64::from(token.payload())),
            WIDE_UNSIGNED => Kind::Unsigned(self.wide(token)),
            WIDE_NEGATIVE => Kind::Negative(self.wide(token) as i64),
            WIDE_FLOAT => Kind::Float(f64::from_bits(self.wide(token))),
            PLAIN => Kind::Plain(token.inside()),
            WIDE_ESCAPED => Kind::Escaped(self.escaped(token)),
            ARRAY | WIDE_ARRAY => Kind::Array(self.contents(token)),
            OBJECT | WIDE_OBJECT => Kind::Object(self.contents(token)),
            _ => Kind::Null,
        }
    }

    /// A value that is no container has no items, and a size of one.
    #[inline(always)]
    pub(super) fn contents(&self, token: Token) -> Contents {
        let (size, len) = match token.tag() {
            ..ARRAY => (1, 0),
            ARRAY | OBJECT => (token.payload() >> LEN_BITS, token.payload() % (1 << LEN_BITS)),
            _ => split(self.wide(token)),
        };
        Contents { len, size }
    }

    #[inline(always)]
    pub(super) fn string<'a>(&'a self, token: Token, text: &'a str) -> Option<&'a str> {
        match token.tag() {
            PLAIN => Some(&text[token.inside().range()]),
            WIDE_ESCAPED => Some(&self.unescaped[self.escaped(token).range()]),
            _ => None,
        }
    }

    /// A key for comparing. Slicing bytes skips the check for character boundaries that a `str` has.
    #[inline(always)]
    pub(super) fn key<'a>(&'a self, token: Token, text: &'a str) -> &'a [u8] {
        match token.tag() {
            PLAIN => &text.as_bytes()[token.inside().range()],
            _ => &self.unescaped.as_bytes()[self.escaped(token).range()],
        }
    }

    #[inline(always)]
    fn wide(&self, token: Token) -> u64 {
        self.wide.get(token.payload() as usize).copied().unwrap_or_default()
    }

    #[inline(always)]
    fn escaped(&self, token: Token) -> Span {
        let (start, end) = split(self.wide(token));
        Span { start, end }
    }
}

#[inline(always)]
fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline(always)]
fn split(both: u64) -> (u32, u32) {
    ((both >> 32) as u32, both as u32)
}

/// A list doubles until it is this long.
const FEW: usize = 1024;

#[inline(always)]
fn push<T>(list: &mut Vec<T>, entry: T, at: Span, text_len: usize) {
    if list.len() == list.capacity() {
        grow(list, at.end as usize, text_len);
    }
    list.push(entry);
}

/// Doubling a long list could reserve twice what is needed. So this assumes that the rest of the
/// text is a little denser than the `read` bytes so far, and never reserves more than the rest could fill.
#[cold]
fn grow<T>(list: &mut Vec<T>, read: usize, text_len: usize) {
    let (len, left) = (list.len(), text_len - read);
    let more = match len {
        ..FEW => len.max(8),
        _ => (len.saturating_mul(left + left / 8) / read).max(len / 4),
    };
    list.reserve_exact(more.min(left / 2 + 8));
}
