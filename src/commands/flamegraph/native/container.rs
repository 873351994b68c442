//! The outer structure of perf.data, checked so that a file cut short is reported as such.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};

use linux_perf_data::{Error, PerfFile, PerfFileReader, PerfFileRecord, PerfRecordIter};

use crate::base::error::describe_io;
use crate::base::text::Text;

/// The records of a file, in time order.
pub enum Records {
    Indexed(PerfRecordIter<BufReader<File>>),
    /// As written by `perf record -o -`.
    Piped(PerfRecordIter<WholeRecords<BufReader<File>>>),
}

#[derive(Debug)]
pub enum PerfDataError {
    Truncated,
    /// perf was killed before it wrote the size of the data and the index.
    Unfinished,

    Damaged(Text),
}

impl From<io::Error> for PerfDataError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof | CUT_RECORD => Self::Truncated,
            _ => Self::Damaged(describe_io(&error)),
        }
    }
}

impl From<Error> for PerfDataError {
    fn from(error: Error) -> Self {
        match error {
            Error::IoError(error) => error.into(),
            other => Self::Damaged(Text::verbatim(other.to_string())),
        }
    }
}

impl Records {
    pub fn open(file: File) -> Result<(PerfFile, Self), PerfDataError> {
        const PIPE_HEADER: usize = 16;
        let mut input = BufReader::with_capacity(1 << 18, file);
        let [magic, header_size] = read_words(&mut input)?;
        if header_size == PIPE_HEADER as u64 {
            let record = [magic, header_size].map(u64::to_le_bytes).concat();
            let reader = PerfFileReader::parse_pipe(WholeRecords { input, record, position: 0 })?;
            return Ok((reader.perf_file, Self::Piped(reader.record_iter)));
        }
        check_sections(&mut input)?;
        input.rewind()?;
        let reader = PerfFileReader::parse_file(input)?;
        Ok((reader.perf_file, Self::Indexed(reader.record_iter)))
    }

    pub fn next(
        &mut self,
        file: &mut PerfFile,
    ) -> Result<Option<PerfFileRecord<'_>>, PerfDataError> {
        Ok(match self {
            Self::Indexed(records) => records.next_record(file)?,
            Self::Piped(records) => records.next_record(file)?,
        })
    }
}

/// Every section that the header promises must lie within the file.
fn check_sections(input: &mut BufReader<File>) -> Result<(), PerfDataError> {
    let length = input.get_ref().metadata()?.len();
    let end = |[offset, size]: [u64; 2]| {
        offset.checked_add(size).filter(|&end| end <= length).ok_or(PerfDataError::Truncated)
    };
    let [_attribute_size] = read_words(input)?;
    let (attributes, data) = (read_words(input)?, read_words(input)?);
    let (_event_types, features) = (read_words::<2>(input)?, read_words::<4>(input)?);
    end(attributes)?;
    if data[1] == 0 {
        return Err(PerfDataError::Unfinished);
    }
    input.seek(SeekFrom::Start(end(data)?))?;
    for _ in 0..features.iter().map(|bits| bits.count_ones()).sum::<u32>() {
        end(read_words(input)?)?;
    }
    Ok(())
}

fn read_words<const N: usize>(input: &mut impl Read) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    input.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u64::from_le_bytes))
}

/// The parser takes any `UnexpectedEof` for the proper end of a pipe, so a cut needs another kind.
const CUT_RECORD: ErrorKind = ErrorKind::BrokenPipe;

/// Passes a piped recording on record by record, and fails if it ends within one.
pub struct WholeRecords<R> {
    input: R,
    record: Vec<u8>,
    position: usize,
}

impl<R: BufRead> WholeRecords<R> {
    fn read_record(&mut self) -> io::Result<()> {
        const HEADER: usize = 8;
        const TRACING_DATA: u32 = 66;
        let [header] = read_words(&mut self.input)?;
        let (kind, size) = (header as u32, (header >> 48) as usize);
        self.record.extend(header.to_le_bytes());
        self.record.resize(size.max(HEADER), 0);
        self.input.read_exact(&mut self.record[HEADER..])?;
        // Tracepoint formats follow this record, outside its stated size.
        if let (TRACING_DATA, Some(&length)) = (kind, self.record[HEADER..].first_chunk()) {
            let length = u64::from(u32::from_le_bytes(length));
            if io::copy(&mut self.input.by_ref().take(length), &mut io::sink())? < length {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }
}

impl<R: BufRead> Read for WholeRecords<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position == self.record.len() && !self.input.fill_buf()?.is_empty() {
            self.record.clear();
            self.position = 0;
            self.read_record().map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => CUT_RECORD.into(),
                _ => error,
            })?;
        }
        let length = (&self.record[self.position..]).read(buffer)?;
        self.position += length;
        Ok(length)
    }
}
