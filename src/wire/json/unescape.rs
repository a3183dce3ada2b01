//! Decodes the escapes of a JSON string with vector instructions.
//!
//! JSON crates start a new search after each escape, which is slow for source code, or for JSON
//! inside a string. Here one search finds all the escapes in a block of bytes.

use wide::u8x32;

const BLOCK: usize = 32;

/// A block and the bytes after it, so that an escape or a copy may reach past the block's end.
const WINDOW: usize = 2 * BLOCK;

/// How many decoded bytes are gathered before they are appended to the output.
const BATCH: usize = 1024;

/// What the byte after a backslash stands for, or 0.
const ESCAPES: [u8; 256] = {
    let (written, meant) = (br#""\/bfnrt"#, b"\"\\/\x08\x0c\n\r\t");
    let (mut table, mut index) = ([0; 256], 0);
    while index < written.len() {
        table[written[index] as usize] = meant[index];
        index += 1;
    }
    table
};

/// Whether the string whose first character is at `start` has an escape.
#[inline]
pub(super) fn has_escape(text: &str, start: usize) -> bool {
    let rest = &text.as_bytes()[start..];
    memchr::memchr2(b'"', b'\\', rest).is_some_and(|at| rest[at] == b'\\')
}

/// Decodes the string whose first character is at `at` onto the end of `out`, and returns the place
/// after its closing quote. Returns `None` if it is invalid or has half of a surrogate pair.
pub(super) fn unescape(text: &str, mut at: usize, out: &mut String) -> Option<usize> {
    let (mut batch, mut written) = ([0; BATCH + WINDOW], 0);
    let mut padded;
    loop {
        if written >= BATCH {
            let end = text.floor_char_boundary(at);
            let decoded = &batch[..written - (at - end)];
            // Decoding never lengthens text, so a long string reserves room just once.
            out.reserve_exact(decoded.len() + text.len() - end);
            out.push_str(simdutf8::basic::from_utf8(decoded).ok()?);
            (at, written) = (end, 0);
        }
        let rest = &text.as_bytes()[at..];
        let window: &[u8; WINDOW] = match rest.first_chunk() {
            Some(window) => window,
            // The padding is a control character, which no string may hold.
            None => {
                padded = [0; WINDOW];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        let (mut found, mut read) = (u64::from(special_bytes(window.first_chunk()?)), 0);
        while read < BLOCK {
            // A copy of a fixed size is quicker than an exact one. The excess is overwritten.
            batch[written..][..BLOCK].copy_from_slice(&window[read..][..BLOCK]);
            if found == 0 {
                (read, written) = (BLOCK, written + BLOCK - read);
                break;
            }
            let place = found.trailing_zeros() as usize % BLOCK;
            written += place - read;
            match (window[place], ESCAPES[usize::from(window[place + 1])]) {
                (b'\\', 0) => {
                    let character = unicode_escape(&window[place..])?;
                    written += character.encode_utf8(&mut batch[written..]).len();
                    read = place + 6 * character.len_utf16();
                    found &= u64::MAX << read;
                }
                (b'\\', byte) => {
                    batch[written] = byte;
                    (read, written) = (place + 2, written + 1);
                    found &= !(0b11 << place);
                }
                (b'"', _) => {
                    out.push_str(simdutf8::basic::from_utf8(&batch[..written]).ok()?);
                    return Some(at + place + 1);
                }
                _ => return None,
            }
        }
        at += read;
    }
}

/// A bit for each quote, backslash and control character, with the first byte's lowest.
#[inline(always)]
fn special_bytes(block: &[u8; BLOCK]) -> u32 {
    let block = u8x32::from(*block);
    let controls = block.min(u8x32::splat(0x1f)).simd_eq(block);
    (block.simd_eq(b'"') | block.simd_eq(b'\\') | controls).to_bitmask()
}

/// Reads `\uXXXX`, or two of them for a surrogate pair.
fn unicode_escape(text: &[u8]) -> Option<char> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        let add = |unit: u16, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16);
        digits.iter().try_fold(0, add)
    };
    char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: [&str; 14] = [
        "a",
        "lorem ipsum dolor sit amet, consectetur adipiscing",
        "é",
        "€",
        "😀😀😀😀😀😀😀😀😀",
        "\x7f",
        r"\n",
        r"\\",
        r#"\""#,
        r"\/\b\f\r\t",
        r"\u0000",
        r"\u00E9",
        r"\uffff",
        r"\ud83d\ude00",
    ];
    const INVALID: [&str; 10] =
        ["\n", "\0", "\x1f", "\\", r"\é", r"\u12", r"\u+123", r"\ud83d", r"\ude00", "\""];

    #[test]
    fn it_reads_what_serde_json_reads_and_nothing_else() {
        let (mut rng, mut valid) = (fastrand::Rng::with_seed(8259), 0);
        for _ in 0..4_000 {
            let most = rng.choice([4, 40, 400]).unwrap();
            let mut parts: Vec<_> =
                (0..rng.usize(..most)).flat_map(|_| rng.choice(VALID)).collect();
            if rng.bool() {
                parts.insert(rng.usize(..=parts.len()), rng.choice(INVALID).unwrap());
            }
            let end = rng.choice(["\"", "\",\"and\\nso on\"]", ""]).unwrap();
            let text = format!("\"{}{end}", parts.concat());

            let mut strings = serde_json::Deserializer::from_str(&text).into_iter::<String>();
            let expected = strings.next().unwrap().ok().map(|it| (strings.byte_offset(), it));
            let mut out = String::new();
            assert_eq!(unescape(&text, 1, &mut out).map(|end| (end, out)), expected, "{text}");
            valid += usize::from(expected.is_some());
        }
        assert!((1_000..3_000).contains(&valid), "{valid}");
    }
}
