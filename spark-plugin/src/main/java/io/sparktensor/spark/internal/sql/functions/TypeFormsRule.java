package io.sparktensor.spark.internal.sql.functions;

import io.sparktensor.spark.internal.compat.Plans;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.schema.TypeForms;
import io.sparktensor.spark.internal.sql.expressions.Kernel;
import io.sparktensor.spark.internal.sql.expressions.KernelExpression;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import org.apache.spark.sql.DataFrameReader;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.catalog.SessionCatalog;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.NamedExpression$;
import org.apache.spark.sql.catalyst.plans.logical.InsertIntoStatement;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.Union;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.datasources.CreateTable;
import org.apache.spark.sql.execution.datasources.SaveIntoDataSourceCommand;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import scala.Option;
import scala.runtime.BoxedUnit;

/**
 * Lets the jar's tensor types meet the portable ones, in casts, unions and writes to a table. Rows
 * take the form that the table has, so one that a Spark with no jar made stays readable to it.
 */
@SuppressWarnings("ReferenceEquality") // A plan that is unchanged is the same object.
final class TypeFormsRule extends Rule<LogicalPlan> {
  private final SparkSession spark;

  TypeFormsRule(SparkSession spark) {
    this.spark = spark;
  }

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    try {
      return matched(plan);
    } catch (LinkageError otherCatalyst) {
      // Spark then refuses to mix the forms, and every other query runs.
      return plan;
    }
  }

  private LogicalPlan matched(LogicalPlan plan) {
    if (plan.analyzed()) {
      return plan;
    }
    LogicalPlan node = plan.mapChildren(this::matched);
    if (!node.childrenResolved()) {
      return node;
    }
    if (node instanceof Union union) {
      return union.byName() || union.resolved() ? union : likeFirstSide(union);
    }
    return written(
        node.resolved()
            ? DeltaAssignments.matched(node)
            : node.mapExpressions(TypeFormsRule::cast));
  }

  private static Expression cast(Expression given) {
    if (given.resolved()) {
      return given;
    }
    Expression node = given.mapChildren(TypeFormsRule::cast);
    if (node instanceof Cast cast && cast.child().resolved()) {
      return cast.mapChildren(child -> like(child, cast.dataType(), false));
    }
    return node;
  }

  private static LogicalPlan likeFirstSide(Union union) {
    StructType first = union.children().head().schema();
    return union.mapChildren(side -> retyped(side, i -> typeAt(i, first), false));
  }

  private LogicalPlan written(LogicalPlan node) {
    if (node instanceof V2WriteCommand write && ((LogicalPlan) write.table()).resolved()) {
      LogicalPlan query = write.query();
      List<String> names = write.isByName() ? namesOf(query) : List.of();
      return replacing(node, query, into(((LogicalPlan) write.table()).schema(), query, names));
    }
    if (node instanceof InsertIntoStatement insert && insert.table().resolved()) {
      LogicalPlan query = insert.query();
      List<String> names =
          insert.byName() ? namesOf(query) : Scala.list(insert.userSpecifiedCols());
      return replacing(node, query, into(insert.table().schema(), query, names));
    }
    if (node instanceof CreateTable create
        && create.mode() == SaveMode.Append
        && create.query().isDefined()
        && TypeForms.hasTensors(create.query().get().schema())) {
      LogicalPlan query = create.query().get();
      LogicalPlan rows =
          into(catalogSchema(create.tableDesc().identifier()), query, namesOf(query));
      return rows == query ? node : Plans.replacing(node, create.query(), Option.apply(rows));
    }
    if (node instanceof SaveIntoDataSourceCommand save
        && keepsDeltaSchema(save)
        && save.query().resolved()
        && TypeForms.hasTensors(save.query().schema())) {
      LogicalPlan query = save.query();
      return replacing(node, query, into(deltaSchema(save), query, namesOf(query)));
    }
    return node;
  }

  private StructType catalogSchema(TableIdentifier table) {
    SessionCatalog catalog = spark.sessionState().catalog();
    try {
      return catalog.tableExists(table)
          ? catalog.getTableMetadata(table).schema()
          : new StructType();
    } catch (Exception unreadable) {
      // The write meets the same failure, and reports it.
      return new StructType();
    }
  }

  private static boolean keepsDeltaSchema(SaveIntoDataSourceCommand save) {
    Option<String> replaces = save.options().get("overwriteSchema");
    return save.dataSource() instanceof DataSourceRegister source
        && source.shortName().equals("delta")
        && save.options().contains("path")
        && (save.mode() == SaveMode.Append
            || (save.mode() == SaveMode.Overwrite
                && !(replaces.isDefined() && Boolean.parseBoolean(replaces.get()))));
  }

  private StructType deltaSchema(SaveIntoDataSourceCommand save) {
    DataFrameReader reader = spark.read().format("delta");
    save.options()
        .foreach(
            option -> {
              // Delta takes a store's credentials from these.
              if (option._1().startsWith("fs.") || option._1().startsWith("dfs.")) {
                reader.option(option._1(), option._2());
              }
              return BoxedUnit.UNIT;
            });
    try {
      return reader.load(save.options().apply("path")).schema();
    } catch (Exception absent) {
      // The write makes the table, or else meets the same failure and reports it.
      return new StructType();
    }
  }

  /**
   * Returns rows for a table.
   *
   * @param names the table's column for each of the query's, or empty if they go by position
   */
  private static LogicalPlan into(StructType table, LogicalPlan query, List<String> names) {
    if (!TypeForms.hasTensors(table)) {
      return query;
    }
    return retyped(
        query,
        i -> i < names.size() ? TypeForms.typeOf(names.get(i), table) : typeAt(i, table),
        TypeForms.isPortable(table));
  }

  /** Returns the query itself if none of its columns changes. */
  private static LogicalPlan retyped(
      LogicalPlan query, IntFunction<@Nullable DataType> model, boolean portable) {
    List<NamedExpression> columns = new ArrayList<>();
    for (Attribute column : Scala.list(query.output())) {
      Expression value = like(column, model.apply(columns.size()), portable);
      columns.add(
          value == column
              ? column
              : new Alias(
                  value,
                  column.name(),
                  NamedExpression$.MODULE$.newExprId(),
                  Scala.seq(List.<String>of()),
                  Option.apply(column.metadata()),
                  Scala.seq(List.<String>of())));
    }
    return columns.stream().anyMatch(Alias.class::isInstance)
        ? new Project(Scala.seq(columns), query)
        : query;
  }

  /** Returns a value in the type that {@link TypeForms#like} gives, or itself if it has that. */
  static Expression like(Expression value, @Nullable DataType model, boolean portable) {
    DataType type = TypeForms.like(value.dataType(), model, portable);
    if (type.equals(value.dataType())) {
      return value;
    }
    Kernel same = new Kernel("tensor_retype", List.of(), "", "", type, values -> values[0]);
    return new KernelExpression(Scala.seq(List.of(value)), same);
  }

  private static LogicalPlan replacing(LogicalPlan node, LogicalPlan query, LogicalPlan rows) {
    return rows == query ? node : Plans.replacing(node, query, rows);
  }

  private static List<String> namesOf(LogicalPlan query) {
    return List.of(query.schema().fieldNames());
  }

  private static @Nullable DataType typeAt(int index, StructType schema) {
    return index < schema.size() ? schema.fields()[index].dataType() : null;
  }
}
