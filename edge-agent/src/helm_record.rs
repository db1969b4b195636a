//! helm_record
