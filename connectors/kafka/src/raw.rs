//! The calls of librdkafka that `rdkafka` does not wrap: a topic's id, a read with no consumer group, and sending
//! many records at once.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::bindings::{self as c, rd_kafka_message_t};
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr;

use crate::failure::Listener;

const ANY_PARTITION: i32 = -1;

/// Frees what librdkafka has allocated.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    fn new(pointer: *mut T, free: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Self(pointer, free))
    }

    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: each is made with the function that frees its kind, and has no other owner.
        unsafe { self.1(self.get()) }
    }
}

fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}

fn last_error() -> Code {
    // SAFETY: it reads a thread-local value.
    unsafe { c::rd_kafka_last_error() }.into()
}

#[derive(Debug, Clone, PartialEq)]
pub struct Described {
    /// A topic that is deleted and made again gets another.
    pub id: String,
    pub partitions: usize,
}

pub fn describe(client: &Client<Listener>, topic: &str, timeout: Duration) -> Result<Described, Code> {
    let (name, client) = (CString::new(topic).map_err(|_| Code::InvalidTopic)?, client.native_ptr());
    // SAFETY: the request copies its arguments, and all that is read of the result lies in `event`, which outlives it.
    unsafe {
        let topics = c::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        let topics = Owned::new(topics, c::rd_kafka_TopicCollection_destroy).ok_or(Code::Fail)?;
        let queue = Owned::new(c::rd_kafka_queue_new(client), c::rd_kafka_queue_destroy).ok_or(Code::Fail)?;
        c::rd_kafka_DescribeTopics(client, topics.get(), ptr::null(), queue.get());
        let event = Owned::new(c::rd_kafka_queue_poll(queue.get(), millis(timeout)), c::rd_kafka_event_destroy)
            .ok_or(Code::OperationTimedOut)?;
        let code = c::rd_kafka_event_error(event.get()).into();
        if code != Code::NoError {
            return Err(code);
        }
        let (result, mut count) = (c::rd_kafka_event_DescribeTopics_result(event.get()), 0);
        let all = if result.is_null() {
            ptr::null_mut()
        } else {
            c::rd_kafka_DescribeTopics_result_topics(result, &mut count)
        };
        let topic = if count == 1 { *all } else { return Err(Code::BadMessage) };
        let error = c::rd_kafka_TopicDescription_error(topic);
        if !error.is_null() {
            return Err(c::rd_kafka_error_code(error).into());
        }
        let id = c::rd_kafka_TopicDescription_topic_id(topic);
        let [high, low] = [c::rd_kafka_Uuid_most_significant_bits(id), c::rd_kafka_Uuid_least_significant_bits(id)];
        c::rd_kafka_TopicDescription_partitions(topic, &mut count);
        Ok(Described { id: format!("{high:016x}{low:016x}"), partitions: count })
    }
}

pub struct Topic<'a>(Owned<c::rd_kafka_topic_t>, PhantomData<&'a Client<Listener>>);

/// A key and a value.
pub type Pair<'a> = [Option<&'a [u8]>; 2];

impl<'a> Topic<'a> {
    pub fn new(client: &'a Client<Listener>, name: &str) -> Result<Self, Code> {
        let name = CString::new(name).map_err(|_| Code::InvalidTopic)?;
        // SAFETY: the name is copied, and the handle cannot outlive its client.
        let topic = unsafe { c::rd_kafka_topic_new(client.native_ptr(), name.as_ptr(), ptr::null_mut()) };
        Owned::new(topic, c::rd_kafka_topic_destroy).map(|topic| Self(topic, PhantomData)).ok_or_else(last_error)
    }

    /// Queues the first of the records, as many as there is room for, and returns how many those are.
    /// With no `partition`, each goes to that of its key.
    pub fn produce(&self, partition: Option<i32>, records: &[Pair<'_>]) -> Result<usize, Code> {
        let partition = partition.unwrap_or(ANY_PARTITION);
        let parts =
            |part: Option<&[u8]>| part.map_or((ptr::null_mut(), 0), |part| (part.as_ptr() as *mut c_void, part.len()));
        let mut messages = Vec::from_iter(records.iter().map(|record| {
            let [(key, key_len), (payload, len)] = record.map(parts);
            let (err, rkt, _private) = (RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR, ptr::null_mut(), ptr::null_mut());
            rd_kafka_message_t { err, rkt, partition, payload, len, key, key_len, offset: 0, _private }
        }));
        let count = i32::try_from(messages.len()).map_err(|_| Code::InvalidArgument)?;
        // SAFETY: with this flag, keys and values are only read, and only during the call.
        unsafe {
            c::rd_kafka_produce_batch(self.0.get(), partition, c::RD_KAFKA_MSG_F_COPY, messages.as_mut_ptr(), count)
        };
        let mut codes = messages.iter().map(|message| Code::from(message.err)).enumerate();
        match codes.find(|(_, code)| *code != Code::NoError) {
            None => Ok(records.len()),
            // Once the queue is full, it takes none of the rest.
            Some((taken, Code::QueueFull)) => Ok(taken),
            Some((_, code)) => Err(code),
        }
    }

    pub fn fetch(self, partition: i32, offset: i64) -> Result<Fetch<'a>, Code> {
        // SAFETY: the handle is valid, and `Fetch` stops what this starts.
        match unsafe { c::rd_kafka_consume_start(self.0.get(), partition, offset) } {
            0 => Ok(Fetch(self, partition)),
            _ => Err(last_error()),
        }
    }
}

/// A partition that is being read.
pub struct Fetch<'a>(Topic<'a>, i32);

impl Fetch<'_> {
    pub fn next(&mut self, timeout: Duration) -> Option<Message<'_>> {
        // SAFETY: the partition has been started.
        let message = unsafe { c::rd_kafka_consume(self.0.0.get(), self.1, millis(timeout)) };
        Owned::new(message, c::rd_kafka_message_destroy).map(|message| Message(message, PhantomData))
    }
}

impl Drop for Fetch<'_> {
    fn drop(&mut self) {
        // SAFETY: the same, and no message is left, since each borrows this.
        unsafe { c::rd_kafka_consume_stop(self.0.0.get(), self.1) };
    }
}

/// A record, or news of the partition.
pub struct Message<'a>(Owned<rd_kafka_message_t>, PhantomData<&'a ()>);

impl Message<'_> {
    fn fields(&self) -> &rd_kafka_message_t {
        // SAFETY: it is owned, and nothing changes it.
        unsafe { self.0.0.as_ref() }
    }

    pub fn error(&self) -> Option<(Code, String)> {
        let code = Some(Code::from(self.fields().err)).filter(|code| *code != Code::NoError)?;
        // SAFETY: a message with an error has a text, which lives as long as it does.
        Some((code, unsafe { CStr::from_ptr(c::rd_kafka_message_errstr(self.0.get())) }.to_string_lossy().into()))
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// Milliseconds since 1970, or -1.
    pub fn time(&self) -> i64 {
        // SAFETY: the kind of time stamp need not be asked for.
        unsafe { c::rd_kafka_message_timestamp(self.0.get(), ptr::null_mut()) }
    }

    pub fn pair(&self) -> Pair<'_> {
        let rd_kafka_message_t { key, key_len, payload, len, .. } = *self.fields();
        // SAFETY: each is null, or points to so many bytes that the message owns.
        [(key, key_len), (payload, len)].map(|(bytes, length)| {
            (!bytes.is_null()).then(|| unsafe { std::slice::from_raw_parts(bytes as *const u8, length) })
        })
    }
}
