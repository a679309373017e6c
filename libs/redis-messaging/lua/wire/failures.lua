-- The errors that scripts store, as the JSON of a `Failure`.
local failures = {}

function failures.of(name, message)
  return '{"name":"' .. name .. '","message":' .. cjson.encode(message) .. '}'
end

failures.CANCELLED = '{"name":"Cancelled","message":"The job was cancelled."}'

return failures
