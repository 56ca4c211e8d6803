-- Counts a proxy, files its reports, and returns those of all. It uses no command but TIME, GET and SET.
-- KEYS: the census, the board.
-- ARGV: the round in which the proxy was last counted, a round's length and a report's life in ms, the most
-- subjects of a topic, the most jobs of a subject; then each report as "TOPIC SUBJECT" and a job.
local clock = redis.call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local counted, length, life = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local maxSubjects, maxJobs = tonumber(ARGV[4]), tonumber(ARGV[5])

-- A round is named by the time when it began.
local round, count, before = string.match(redis.call("GET", KEYS[1]) or "", "^(%d+) (%d+) (%d+)$")
round, count, before = tonumber(round) or now, tonumber(count) or 0, tonumber(before) or 0
if math.abs(now - round) >= length then
  round, count, before = now, 0, count
end
if counted ~= round then
  count = count + 1
end
redis.call("SET", KEYS[1], string.format("%.0f %d %d", round, count, before), "PX", 2 * length)

-- The board has a line for each report: "TOPIC SUBJECT JOB TIME".
local board = redis.call("GET", KEYS[2]) or ""
if #ARGV > 5 then
  local lines, subjects, jobs, filed = {}, {}, {}, {}
  local function file(about, job, at)
    local topic = string.match(about, "^%S+")
    if not jobs[about] and (subjects[topic] or 0) < maxSubjects then
      jobs[about], subjects[topic] = 0, (subjects[topic] or 0) + 1
    end
    local report = about .. " " .. job
    if jobs[about] and jobs[about] < maxJobs and not filed[report] then
      jobs[about], filed[report] = jobs[about] + 1, true
      lines[#lines + 1] = string.format("%s %.0f\n", report, at)
    end
  end
  for i = 6, #ARGV, 2 do
    file(ARGV[i], ARGV[i + 1], now)
  end
  for about, job, at in string.gmatch(board, "(%S+ %S+) (%S+) (%d+)\n") do
    if math.abs(now - tonumber(at)) < life then
      file(about, job, tonumber(at))
    end
  end
  board = table.concat(lines)
  redis.call("SET", KEYS[2], board, "PX", life)
end
return {now, round, math.max(count, before), board}
