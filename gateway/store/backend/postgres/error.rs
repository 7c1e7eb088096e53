//! Which of PostgreSQL's failures may pass, and what to do about the others.

use std::error::Error;

use rustls::CertificateError::{NotValidForName, NotValidForNameContext};

use crate::store::error::Fault;

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(report) = error.as_db_error() {
            let message = report.message().to_owned();
            return match report.code().code() {
                // Damaged data or index; a missing table or column.
                "XX001" | "XX002" | "42P01" | "42703" => Self::Corrupt(message),
                // Raised by the function that applies changes.
                "P0001" => Self::Refused(message),
                // A refused login, a missing database, schema or privilege, or another's table in the way.
                code if ["28", "3D", "3F", "42"].iter().any(|class| code.starts_with(class)) => {
                    Self::Refused(format!(
                        "{message}; give `[store] url` a database of its own that its user owns"
                    ))
                }
                _ if message.starts_with("unsupported startup parameter") => Self::Refused(format!(
                    "{message}; a pooler passes no `options` on, so remove them from `[store] url` and set \
                     them with `ALTER ROLE`"
                )),
                _ => Self::Unavailable(message),
            };
        }
        let cause = error.source();
        let message = cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
        let io = cause.and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let advice = match io.and_then(|io| io.get_ref()?.downcast_ref::<rustls::Error>()) {
            Some(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                "use a host name that the certificate has, or, if the authority signs for this server alone, \
                 name it with `[store] ca` and put `sslmode=verify-ca` in the URL"
            }
            Some(_) => "name the server's authority with `[store] ca`",
            None if message.contains("server does not support TLS") => {
                "turn TLS on there, or put `sslmode=disable` in the URL"
            }
            None if message.starts_with("invalid configuration") => "correct `[store] url`",
            None => return Self::Unavailable(message),
        };
        Self::Refused(format!("{message}; {advice}"))
    }
}
