//! One form for the failures of both drivers, which keeps the server's error number until it has been looked at.

use engine_contract::{Error, ErrorKind};
use sqlx::mysql::MySqlDatabaseError;

pub mod code {
    pub const DATABASE_DENIED: u16 = 1044;
    pub const RECORD_CHANGED: u16 = 1020;
    pub const KEY_REQUIRED: u16 = 3750;
    pub const LOGIN_REFUSED: u16 = 1045;
    pub const NO_DATABASE_CHOSEN: u16 = 1046;
    pub const NO_SUCH_DATABASE: u16 = 1049;
    pub const SHUTTING_DOWN: u16 = 1053;
    pub const REPEATED_COLUMN: u16 = 1060;
    pub const REPEATED_KEY: u16 = 1062;
    pub const NO_SUCH_THREAD: u16 = 1094;
    pub const TABLE_DENIED: u16 = 1142;
    pub const COLUMN_DENIED: u16 = 1143;
    pub const NO_SUCH_TABLE: u16 = 1146;
    pub const PACKET_TOO_LARGE: u16 = 1153;
    pub const TOO_MANY_CONNECTIONS: u16 = 1203;
    pub const LOCK_TIMEOUT: u16 = 1205;
    pub const DEADLOCK: u16 = 1213;
    pub const SERVER_FULL: u16 = 1040;
    pub const TABLE_CHANGED: u16 = 1412;
    pub const ACCOUNT_LIMIT: u16 = 1226;
    pub const DEPRECATED: u16 = 1287;
    pub const UNSAFE_FOR_BINLOG: u16 = 1592;
    pub const KILLED: u16 = 1927;
    pub const IDLE_TOO_LONG: u16 = 4031;
    /// NULLs, keys, values, a trigger's SIGNAL, partitions and checks.
    pub const BAD_ROW: &[u16] = &[
        1048, 1062, 1263, 1264, 1265, 1292, 1364, 1365, 1366, 1367, 1406, 1416, 1451, 1452, 1526, 1644, 1690, 3140,
        3819, 4025,
    ];
}

pub type Outcome<T> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    /// Zero unless the server sent the error.
    pub code: u16,
    pub message: String,
    pub lost: bool,
}

impl Failure {
    pub fn server(code: u16, message: &str) -> Self {
        // 1152 to 1161 are the server's own network errors.
        let network = (1152..=1161).contains(&code) && code != code::PACKET_TOO_LARGE;
        let lost = network || matches!(code, code::SHUTTING_DOWN | code::KILLED | code::IDLE_TOO_LONG);
        Self { code, message: message.into(), lost }
    }

    pub fn client(message: impl ToString, lost: bool) -> Self {
        Self { code: 0, message: message.to_string(), lost }
    }

    pub fn is_denied(&self) -> bool {
        matches!(self.code, code::DATABASE_DENIED | code::TABLE_DENIED | code::COLUMN_DENIED)
    }

    pub fn kind(&self) -> ErrorKind {
        match self.code {
            _ if self.lost => ErrorKind::Disconnected,
            code::LOCK_TIMEOUT | code::DEADLOCK | code::TABLE_CHANGED | code::RECORD_CHANGED => ErrorKind::Passing,
            code::SERVER_FULL | code::TOO_MANY_CONNECTIONS | code::ACCOUNT_LIMIT => ErrorKind::Passing,
            other if code::BAD_ROW.contains(&other) => ErrorKind::Refused,
            _ => ErrorKind::Failed,
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.code, code::NO_SUCH_DATABASE | code::NO_SUCH_TABLE)
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        match (&error, error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>())) {
            (_, Some(server)) => Self::server(server.number(), server.message()),
            (sqlx::Error::Io(cause), _) => Self::client(cause, true),
            _ => Self::client(error, false),
        }
    }
}

impl From<mysql_async::Error> for Failure {
    fn from(error: mysql_async::Error) -> Self {
        use mysql_async::{DriverError, Error, IoError};
        match error {
            Error::Server(server) => Self::server(server.code, &server.message),
            Error::Io(IoError::Io(cause)) => Self::client(cause, true),
            Error::Driver(cause @ (DriverError::ConnectionClosed | DriverError::PacketOutOfOrder)) => {
                Self::client(cause, true)
            }
            Error::Driver(cause) => Self::client(cause, false),
            other => Self::client(other, false),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (kind, Failure { code, message, lost }) = (failure.kind(), failure);
        if lost {
            return Self::of(ErrorKind::Disconnected, format!("the connection to the server was lost: {message}"));
        }
        let error = Self::of(kind, if code == 0 { message } else { format!("{message} (server error {code})") });
        match code {
            code::NO_DATABASE_CHOSEN => error.help("name a database in the link's URL, or write `database.table`"),
            code::PACKET_TOO_LARGE => error.help("raise the server's `max_allowed_packet`"),
            code::REPEATED_COLUMN => error.help("give each column of the query a name of its own, with `AS`"),
            _ => error,
        }
    }
}
